"""From a sweep file and conf/ to points and runs. Reads files, writes none."""
