"""What `preprocess --dry-run` prints."""

from infomlp.pipeline.options import show_size
from infomlp.storage.records import PlanSummary

from .layout import paragraphs, table


def dry_run(plan: PlanSummary) -> str:
    memory = show_size(plan["memory_needed"])
    disk = show_size(plan["disk_peak"])
    answer = [
        f"The job fits. It needs {memory} of memory and {disk} of disk.",
        "This was a dry run: nothing was written.",
    ]
    details = [
        ("nodes", f"{plan['nodes']:,}"),
        ("edges, with any repeats", f"{plan['listed_edges']:,}"),
        ("columns to diffuse", f"{plan['features']:,}"),
        ("memory allowed", show_size(plan["memory_budget"])),
        ("memory it would use", show_size(plan["memory_planned"])),
        ("size of the finished store", show_size(plan["store_bytes"])),
        ("edges are read from", "memory" if plan["graph_in_memory"] else "disk"),
        ("machines", plan["machines"]),
        ("machines that diffusion keeps at work", plan["busy_machines"]),
        ("columns that a task diffuses at a time", plan["panel_width"]),
        ("groups of columns", plan["column_groups"]),
        ("bands of rows", plan["row_bands"]),
        ("diffusion tasks at once, on each machine", plan["panels_in_flight"]),
        ("other tasks at once, on each machine", plan["other_tasks_in_flight"]),
    ]
    return paragraphs(answer, table(details))
