# Writes NAME_cl.c, which holds the file INPUT as a string. Build logs keep its name and lines.
file(READ ${INPUT} text)
string(HEX "#line 1 \"${NAME}.cl\"\n${text}" hex)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${hex}")
file(WRITE ${NAME}_cl.c "const char ${NAME}_cl[] = {${characters} 0};\n")
