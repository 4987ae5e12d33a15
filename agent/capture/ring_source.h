/* The source of a live perf capture: the records and counts that the drain thread has queued. */
#pragma once

#include "agent/capture/drain.h"
#include "agent/capture/services.h"
#include "agent/capture/source.h"
#include "agent/capture/wall_clock.h"

/* What it borrows until it is freed. */
struct ring_source_parts {
	const Plan *plan;
	const Scope *scope;
	Counters *counters;
	Queue *queue;
	Drain *drain;
	Window *window;
	/* These two are NULL where nothing is sampled. */
	Resolver *resolver;
	Tasks *tasks;
	WallClock *wall;    /* or NULL */
	Services *services; /* or NULL */
};

/* Starts the sideband thread, if anything is sampled. */
struct source *ring_source_new(const struct ring_source_parts *parts);
/* Takes NULL. */
void ring_source_free(struct source *source);
