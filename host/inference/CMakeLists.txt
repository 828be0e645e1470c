paribus_part(inference
  SOURCES bias.c critical.c few_events.c instrument.c interval.c normal.c replicates.c score.c
    student.c tails.c together.c
  USES pb_options)
