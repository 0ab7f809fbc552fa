"""The engine in Amaranth. Start at `engine.Engine`.

The dispatcher fetches command words and deals them to four units: load, matrix, lanes and store. Each unit
has a `Sequencer`, which turns its words into a descriptor and steps through that command's loops. Units never
signal each other directly about memory: a command names how many commands of another unit must have finished,
and the compiler has worked those counts out.
"""
