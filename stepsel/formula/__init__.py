"""Text to terms, scopes and marginality. No data."""
