#include "proto/audit/advice.h"

#include "tally/audit/result.h"

static const struct {
	const char *for_capture, *for_recording;
} wordings[ADVICE_KINDS] = {
	[ADVICE_RING_FULL] = {
		"sample less often, with the capture's frequency or period, or make its samples "
		"smaller, with call_graph fp, if the code has frame pointers",
		"record again with larger rings (-m), or a longer period (-c)",
	},
	[ADVICE_STALLED] = {
		"the agent was stopped, or starved of CPU time, for longer than its rings last: "
		"let it run, or make its samples smaller, with call_graph fp, if the code has "
		"frame pointers",
		"the recording was stopped, or starved of CPU time, for longer than its rings "
		"last: record again with larger rings (-m)",
	},
	[ADVICE_FELL_BEHIND] = {
		"sample less often, with the capture's frequency or period, or make its samples "
		"cheaper, with call_graph fp, if the code has frame pointers",
		"record again with a longer period (-c), or with --call-graph fp if the code has "
		"frame pointers",
	},
	[ADVICE_SHORT_LIVED] = {
		"capture the whole host or a cgroup in place of one process, or use a shorter "
		"period",
		"record the whole host (-a), or use a shorter period (-c)",
	},
	[ADVICE_FIXED_PERIOD] = {
		"sample at a fixed period: take frequency out of the capture, or give it a period "
		"instead",
		"record at a fixed period, with -c in place of -F",
	},
	[ADVICE_NO_STACK] = {
		"see them under [no stack]; call_graph auto leaves fewer there than fp",
		"see them under [no stack]; record with --call-graph auto, which leaves fewer "
		"there than fp",
	},
	[ADVICE_DEEP_STACK] = {
		"most are deeper than the stack copy: build with -fno-omit-frame-pointer",
		"most are deeper than the stack copy: build with -fno-omit-frame-pointer, or record "
		"with --stack-size 63K",
	},
	[ADVICE_BROKEN_FRAME] = {
		"most end at a broken frame: use call_graph auto on code without frame pointers",
		"most end at a broken frame: record code without frame pointers with --call-graph "
		"auto",
	},
	[ADVICE_LABEL_LIMIT] = {
		"totals are whole, but a selection by that label misses those samples: narrow the "
		"capture's target, or shorten its windows with the agent's flush",
		"totals are whole, but a selection by that label misses those samples: record a "
		"narrower target (-p or -G), or with a shorter --flush",
	},
	[ADVICE_STRIPPED] = {
		"install the files' debug symbols on the host, or send their debug files to the "
		"collector with PUT /v1/symbols; its GET /v1/symbols/missing lists the build IDs",
		"install the files' debug symbols (a -dbgsym or -debuginfo package), or build them "
		"unstripped, and record again",
	},
	[ADVICE_BATCHES_MISSING] = {
		"totals are low by that share; the agent's log and /v1/status say what became of "
		"them",
		"totals are low, since the file is damaged or lacks part of the capture: report a "
		"whole copy, or record again",
	},
};

const char *advice_text(enum advice advice)
{
	return wordings[advice].for_capture;
}

void advice_reword_for_recording(GArray *findings)
{
	for (size_t i = 0; i < findings->len; i++) {
		struct tally_finding *finding = &g_array_index(findings, struct tally_finding, i);

		for (int advice = 0; advice < ADVICE_KINDS; advice++)
			if (finding->advice == advice_text(advice))
				finding->advice = wordings[advice].for_recording;
	}
}
