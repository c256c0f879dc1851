"""Invented patients in the file layouts of MIMIC-IV and eICU, with those files' real quirks.

A hidden severity drives both the measurements and death. Scores on these data show that the
pipeline works, and nothing about real patients.
"""

from icuflow.synthetic.eicu import write_eicu
from icuflow.synthetic.mimic import write_mimic

__all__ = ["write_eicu", "write_mimic"]
