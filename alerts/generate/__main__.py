from pathlib import Path

from alerts.generate.files import generated_files
from gdrwatch.model.catalogue.index import KINDS

for path, text in generated_files(Path(__file__).resolve().parents[2], KINDS.values()).items():
    if text is None:
        path.unlink()
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
