"""Reading tables: from files, folders and data frames to columns of cells."""
