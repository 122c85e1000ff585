"""Getting labels: the review queue, reference jobs, inspection results, and export."""
