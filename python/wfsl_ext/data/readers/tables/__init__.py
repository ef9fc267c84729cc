"""Every format of table becomes a `Table`, and `roles` says what each of its columns is."""
