"""`gc`: what of a store may go, and removing it so that no reader, writer or kill can come to harm."""
