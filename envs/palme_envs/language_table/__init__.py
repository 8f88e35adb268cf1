"""Language-Table: a rod pushes coloured blocks about a board."""
