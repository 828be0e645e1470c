// Numbers are read and written with a decimal point, whatever locale the calling program has set.
#ifndef PB_TEXT_PLAIN_LOCALE_H
#define PB_TEXT_PLAIN_LOCALE_H

#include <locale.h>

// Runs a statement, which must not jump out, with this thread in the C locale.
#define PB_IN_PLAIN_LOCALE(statement)                   \
  do {                                                  \
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); \
    locale_t callers = uselocale(plain);                \
    statement;                                          \
    uselocale(callers);                                 \
    if (plain) freelocale(plain);                       \
  } while (0)

#endif
