/* The statistics of a diff: whether a change of share is more than its noise. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Fewer units than this say too little about how much units vary. */
#define NOISE_LEAST_UNITS 4

/* The weights of one function on both sides, in each unit: a group of hosts, or a time bucket. */
struct noise_units {
	const double *parts[2];
	const double *totals[2]; /* of all functions; 0 where a side lacks the unit */
	size_t n;
};

/* A variance of the change, and its degrees of freedom. All zeros adds nothing. */
struct noise {
	double variance;
	double freedom;
};

/* How many units of equal weight these are worth. */
double noise_effective_units(const double *totals, size_t n);

/* For sides that each have enough units. A unit that is on both is its own control. */
struct noise noise_between(const struct noise_units *units);
/* For when only the side `ample` has enough: the other's units are taken to vary as its do. */
struct noise noise_borrowed(const struct noise_units *units, int ample);
struct noise noise_add(struct noise a, struct noise b);

/* The chance of a change at least this large either way, if there is none. */
double noise_p(struct noise noise, double change);
/* How far a change must be from 0 for noise_p() to fall to `level`. */
double noise_reach(struct noise noise, double level);

/* Holm's correction, in place: then any is below a level by chance only that often. */
void noise_correct(double **p, size_t n);
