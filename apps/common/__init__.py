"""What the apps share: reading users' files, dividing them, and reporting what is wrong.

This package is internal to the apps. A file passes through its modules in this order:

    discovery   paths -> `Source`: a file, an archive's member or a workbook's sheet
    shares      sources -> a list of `Piece` for each process
    blocks      a piece -> `Block`: whole lines, unpacked (`unpack`, `containers`) and decoded
                (`unpack`, `encodings`)
    tables      blocks -> rows of cells
"""
