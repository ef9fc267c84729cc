"""What every layer needs: checks of arguments, labelled pools, duplicate rows and stored files."""
