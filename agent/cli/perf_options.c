#include "agent/cli/perf_options.h"

#define USE_PERF "use perf for that"
#define THEN_REPORT "record with perf, and `tally-agent report perf.data` audits the result"

const struct tally_foreign_option perf_stat_options[] = {
	{ "-j --json-output", "--json FILE writes Tally's own JSON, and -x, writes perf's CSV" },
	{ "--per-core --per-socket --per-die --per-node --per-cache --per-cluster "
	  "--percore-show-thread",
	  "-A gives each CPU's count, and -C chooses CPUs" },
	{ "--per-thread",
	  "-t measures chosen threads, and `record` labels each sample with its own" },
	{ "-M --metrics --td-level --metric-only --metric-no-group --metric-no-merge "
	  "--metric-no-threshold -T --transaction --smi-cost --iostat",
	  "name the events with -e; Tally derives the usual ratios, such as instructions a cycle" },
	{ "-g --group", "put the events in braces: -e '{cycles,instructions}'" },
	{ "--no-scale --scale", "--json FILE has both the raw count and the scaled one" },
	{ "--no-merge --hybrid-merge --cputype", "name one PMU's event, as in cpu_core/cycles/" },
	{ "--interval-count --interval-clear --summary --no-csv-summary",
	  "use -I with --duration; the totals always follow the intervals, except with -x" },
	{ "--pre --post -S --sync", "run that step yourself, before or after" },
	{ "--table", "--json FILE has each run" },
	{ "-n --null", "use -e duration_time" },
	{ "-v --verbose",
	  "`tally-agent doctor` says what this host can measure, and why not more" },
	{ "--pfm-events", "-e takes libpfm4's names too" },
	{ "-b --bpf-prog --bpf-counters --bpf-attr-map --control", USE_PERF },
	{ 0 },
};

const struct tally_foreign_option perf_record_options[] = {
	{ "-u --uid", "record with -a, and choose processes with `tally-agent report --match`" },
	{ "--exclude-perf", "leave it out afterwards: report --match 'comm!=tally-agent'" },
	{ "--for-each-cgroup", "give their common parent to -G; each sample has a `cgroup` label" },
	{ "-b --branch-any -j --branch-filter -d --data --phys-data --data-page-size "
	  "--code-page-size -W --weight -R --raw-samples -I --intr-regs --user-regs "
	  "--running-time --transaction --switch-events --namespaces",
	  "a recording has only stacks and counts; " THEN_REPORT },
	{ "--off-cpu", "sample -e wall-clock, which has both running and waiting threads" },
	{ "-S --snapshot --aux-sample --overwrite --tail-synthesize --switch-output "
	  "--switch-output-event --switch-max-files --max-size --timestamp-filename",
	  "for a long history, run `tally-agent run` with a collector" },
	{ "--realtime --aio --affinity --threads --no-buffering --mmap-flush "
	  "--num-thread-synthesize --proc-map-timeout --synth",
	  "Tally paces its own reading; if samples are lost, give -m a larger size" },
	{ "--per-thread", "-t measures chosen threads, and each sample has a `thread` label" },
	{ "--group", "put the events in braces: -e '{cycles,instructions}'" },
	{ "-n --no-samples", "`tally-agent stat` counts without sampling" },
	{ "--strict-freq", "Tally says when it has had to lower the rate" },
	{ "--kernel-callchains --user-callchains", "choose afterwards: report --frames" },
	{ "-v --verbose --dry-run", "`tally-agent doctor` says what this host can measure" },
	{ "--pfm-events", "-e takes libpfm4's names too" },
	{ "--vmlinux --kcore --debuginfod --buildid-all --buildid-mmap",
	  "a recording always has its names and build IDs" },
	{ "--control --clang-path --clang-opt", USE_PERF },
	{ 0 },
};
