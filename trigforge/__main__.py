from trigforge.cli import app

app(prog_name="trigforge")
