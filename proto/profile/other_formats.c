#include "proto/profile/other_formats.h"

#include "tally/base/text.h"

#define SEARCHED_BYTES 4096
#define TO_FOLDED "convert it to folded stacks with "
#define UNPACK "unpack it first; only gzip is read as it is"

/* A file is the first whose `start` it begins with, and whose `mark` it has near its start. */
static const struct {
	const char *start, *mark, *name, *remedy;
} formats[] = {
	{ "PERFILE2", "", "a perf.data file",
	  "send it with `tally-agent report perf.data --collector URL`, where its programs are" },
	{ "FLR", "\x02", "a Java Flight Recorder file",
	  TO_FOLDED "async-profiler's `jfrconv -o collapsed`" },
	{ "Nettrace", "", "a .NET trace",
	  "convert it with `dotnet-trace convert --format Speedscope`, and that to folded stacks" },
	{ "gmon", "\x01", "a gprof file, which has callers but no stacks",
	  "record the program with `tally-agent record`" },
	{ "# callgrind format", "", "a callgrind file, which has callers but no stacks",
	  "open it in KCachegrind" },
	{ "version: 1", "\nevents:", "a callgrind or Xdebug file, which has callers but no stacks",
	  "open it in KCachegrind" },
	{ "heap profile:", "", "in pprof's old text format",
	  "convert it with `go tool pprof -proto`" },
	{ "heap_v2/", "", "a jemalloc profile", TO_FOLDED "`jeprof --collapsed`" },
	{ "goroutine profile:", "", "in pprof's old text format", "fetch it without debug=1" },
	{ "{", "speedscope.app", "a speedscope file",
	  "have its profiler write folded stacks, as `py-spy record -f raw` does" },
	{ "{", "\"callFrame\"", "a .cpuprofile of Chrome or Node",
	  "convert it to pprof or folded stacks, or record Node with `tally-agent record`" },
	{ "{", "\"traceEvents\"", "a Chrome trace",
	  TO_FOLDED "FlameGraph's stackcollapse-chrome-tracing.py" },
	{ "{", "\"meta\"", "a Firefox Profiler file",
	  "record with `tally-agent record`, or send the perf.data that it was made from" },
	{ "{\"", "\":", "JSON", "convert it to folded stacks or to pprof" },
	{ "<", "<svg", "a drawn flame graph", "send the folded stacks that it was drawn from" },
	{ "<!DOCTYPE html", "", "a web page", "send the profile that it was made from" },
	{ "Attaching ", " probe", "the output of bpftrace",
	  TO_FOLDED "FlameGraph's stackcollapse-bpftrace.pl" },
	{ "", "\nFull thread dump", "a Java thread dump",
	  TO_FOLDED "FlameGraph's stackcollapse-jstack.pl" },
	{ "", "\n# Overhead ", "the text of perf report", "send the text of `perf script`" },
	{ "\x7f"
	  "ELF",
	  "", "a program, not a profile", "to name frames, send it to /v1/symbols" },
	{ "\x28\xb5\x2f\xfd", "", "compressed with zstd", UNPACK },
	{ "\xfd"
	  "7zXZ",
	  "", "compressed with xz", UNPACK },
	{ "BZh", "1AY&SY", "compressed with bzip2", UNPACK },
	{ "PK\x03\x04", "", "a zip archive", UNPACK },
};

bool other_formats_check(const char *data, size_t size, GError **error)
{
	size_t skipped = tally_text_bom_size(data, size);

	data += skipped;
	size = MIN(size - skipped, SEARCHED_BYTES);
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		size_t length = strlen(formats[i].start);

		if (size >= length && memcmp(data, formats[i].start, length) == 0 &&
		    memmem(data, size, formats[i].mark, strlen(formats[i].mark)))
			return tally_fail(error, TALLY_ERROR_INVALID, "the file is %s\n  %s",
					  formats[i].name, formats[i].remedy);
	}
	return true;
}
