"""Why a task or a run is in its state: the stored reasons, followed to their root."""
