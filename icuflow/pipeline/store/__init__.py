"""The workspace: outputs keyed on the content of their inputs, their settings and their code."""
