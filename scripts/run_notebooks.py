"""Executes the notebooks. With --save it stores their outputs."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, record_timing=False).execute()
    if "--save" in sys.argv:
        nbformat.write(notebook, path)
    print(f"{path.name} ran")
