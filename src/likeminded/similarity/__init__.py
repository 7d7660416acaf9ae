"""How alike two users are: measured from their profiles, or predicted from everything else."""
