/*
 * One capture in the foreground, with the command that it measures or that times it. It ends with
 * that command, with its process or duration, or at Ctrl-C. The main thread only.
 */
#pragma once

#include "agent/capture/capture.h"
#include "agent/uplink/identity.h"

struct measurement {
	struct capture_spec spec;
	const char *const *command; /* or NULL */
	int64_t delay_ns;	    /* from its start to that of the events */
	Identity *identity;
	const char *capture;
	bool show_notes, show_progress;
	bool output_taken; /* by the recording, so the command's goes to standard error */
	/* Gets each batch in order, on the calling thread. After a failure it gets no more. */
	bool (*take)(void *context, const TallyBatch *batch, GError **error);
	void *context;
};

struct measurement_result {
	int status; /* the command's, or 0 */
	int64_t elapsed_ns;
	bool interrupted;
};

/*
 * Leaves SIGINT, SIGTERM, SIGHUP and SIGCHLD blocked, so that none is missed between runs. The
 * status is set also when the command could not be started.
 */
bool measurement_run(const struct measurement *measurement, struct measurement_result *result,
		     GError **error);
/* After the last run: lets Ctrl-C end the program again. */
void measurement_release_signals(void);
