add_executable(paribus arguments.c commands.c help.c main.c progress.c)
target_link_libraries(paribus PRIVATE libparibus m)
