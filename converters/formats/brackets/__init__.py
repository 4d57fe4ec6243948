"""The formats that write trees as nested brackets."""
