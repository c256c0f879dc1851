"""Invented patients in the file layouts of MIMIC-IV and eICU, with those files' real quirks.

A hidden severity drives both the measurements and death. Scores on these data show that the
pipeline works, and nothing about real patients.
"""

from functools import partial

from icuflow.synthetic.eicu import write_eicu
from icuflow.synthetic.mimic import write_mimic

__all__ = ["DEMO", "write_eicu", "write_mimic"]

DEMO = {"mimic-iv": partial(write_mimic, people=1500), "eicu": partial(write_eicu, people=500)}
