"""What would each of these moves give? Scorers answer in one batch; criteria rank the answers."""
