paribus_part(saved
  SOURCES archive.c checkpoint.c ledger.c parcel.c shard.c soundness.c
  USES pb_team deps::jansson deps::xxhash)
