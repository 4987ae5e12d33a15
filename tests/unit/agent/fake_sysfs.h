/*
 * A sysfs tree of a hybrid machine. cpu_atom is type 10 on CPUs 4-5 and 8, cpu_core is type 4 on
 * CPUs 0-3, uncore_imc is type 17, and two copies of uncore_cha are 20 and 21. It has a few
 * tracepoints.
 */
#pragma once

/* Made at the first call, and removed when the program exits. */
const char *fake_sysfs(void);
