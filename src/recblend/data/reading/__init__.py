"""Sources become tables, their columns get roles, and the rows become events or facts. `loading` is the way in."""
