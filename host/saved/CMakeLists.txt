paribus_part(saved
  SOURCES archive.c checkpoint.c parcel.c shard.c soundness.c
  USES pb_result deps::jansson deps::xxhash)
