"""`rankscope export`: works out some runs, makes their pages, and writes them into a folder."""
