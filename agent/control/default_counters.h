/* What the default capture counts beside its samples, chosen to suit this host's PMU. */
#pragma once

#include <stdbool.h>

/* A list in perf's syntax, to be freed. `for_services` says that cgroups will get copies of it. */
char *default_counters(bool for_services);
