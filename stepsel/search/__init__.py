"""One stepwise loop for every criterion and model, and exact search. Returns records and never prints."""
