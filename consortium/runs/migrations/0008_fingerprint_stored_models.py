import hashlib
import json

from django.apps.registry import Apps
from django.db import migrations


def fill(apps: Apps, schema_editor: object) -> None:
    for model in apps.get_model("runs", "HubModel").objects.iterator():
        weights = (file for file in model.files if file["path"].endswith(".safetensors"))
        hashes = sorted(file.get("sha256") or file.get("blob_id") or "" for file in weights)
        listed = json.dumps(hashes, separators=(",", ":"))
        model.weights = hashlib.sha256(listed.encode()).hexdigest()
        model.save(update_fields=["weights"])

    runs = apps.get_model("runs", "Run").objects
    audits = runs.filter(original__isnull=False).exclude(state="done")
    for pk, worker in list(audits.values_list("pk", "original__worker")):
        runs.filter(pk=pk).update(not_by=[worker])


class Migration(migrations.Migration):
    dependencies = [("runs", "0007_fingerprints_and_barred_workers")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
