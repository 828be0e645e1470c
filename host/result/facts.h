// What a learner's fits chose or found.
#ifndef PB_RESULT_FACTS_H
#define PB_RESULT_FACTS_H

typedef struct pb_learned_fact {
  const char *name;  // a literal, as a JSON key
  double value;
} pb_learned_fact;

enum { PB_MOST_LEARNED_FACTS = 8 };

// Each fact's mean over some fits.
typedef struct pb_fact_means {
  int count;
  pb_learned_fact facts[PB_MOST_LEARNED_FACTS];
  int fits[PB_MOST_LEARNED_FACTS];
} pb_fact_means;

#endif
