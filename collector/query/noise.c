#include "collector/query/noise.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define FRACTION_TERMS 200
#define BISECTIONS 60

static double sum_of(const double *values, size_t n)
{
	double sum = 0;

	for (size_t i = 0; i < n; i++)
		sum += values[i];
	return sum;
}

double noise_effective_units(const double *totals, size_t n)
{
	double sum = sum_of(totals, n), squares = 0;

	for (size_t i = 0; i < n; i++)
		squares += totals[i] * totals[i];
	return squares > 0 ? sum * sum / squares : 0;
}

/*
 * The jackknife: how far the change moves when each unit in turn is left out. A side whose sign is
 * 0 takes no part.
 */
static double jackknife(const struct noise_units *units, const int signs[2])
{
	double parts[2], totals[2], squares = 0, present = 0;

	for (int side = 0; side < 2; side++) {
		parts[side] = sum_of(units->parts[side], units->n);
		totals[side] = sum_of(units->totals[side], units->n);
	}
	for (size_t i = 0; i < units->n; i++) {
		bool counts = false;
		double move = 0;

		for (int side = 0; side < 2; side++) {
			double total = units->totals[side][i];

			if (!signs[side] || total <= 0)
				continue;
			move += signs[side] *
				(units->parts[side][i] - parts[side] / totals[side] * total) /
				(totals[side] - total);
			counts = true;
		}
		squares += move * move;
		present += counts;
	}
	return squares * (present - 1) / present;
}

struct noise noise_between(const struct noise_units *units)
{
	double fewest = fmin(noise_effective_units(units->totals[0], units->n),
			     noise_effective_units(units->totals[1], units->n));

	return (struct noise){ jackknife(units, (const int[]){ 1, -1 }), fewest - 1 };
}

struct noise noise_borrowed(const struct noise_units *units, int ample)
{
	double many = noise_effective_units(units->totals[ample], units->n);
	double few = noise_effective_units(units->totals[!ample], units->n);
	double own = jackknife(units, (const int[]){ ample == 0, ample == 1 });

	return (struct noise){ own * (1 + many / fmax(few, 1)), many - 1 };
}

/* Satterthwaite's approximation. */
struct noise noise_add(struct noise a, struct noise b)
{
	double variance = a.variance + b.variance, spread = 0;

	if (a.variance > 0)
		spread += a.variance * a.variance / a.freedom;
	if (b.variance > 0)
		spread += b.variance * b.variance / b.freedom;
	return (struct noise){ variance,
			       spread > 0 ? variance * variance / spread : a.freedom + b.freedom };
}

/* The regularised incomplete beta function, from its continued fraction (DLMF 8.17.22). */
static double incomplete_beta(double x, double a, double b)
{
	double fraction = 1;
	int sign;

	if (x <= 0)
		return 0;
	if (x > (a + 1) / (a + b + 2))
		return 1 - incomplete_beta(1 - x, b, a);
	for (int m = FRACTION_TERMS / 2; m >= 0; m--) {
		double even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2));
		double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));

		fraction = 1 + odd / (1 + even / fraction);
	}
	return exp(a * log(x) + b * log1p(-x) + lgamma_r(a + b, &sign) - lgamma_r(a, &sign) -
		   lgamma_r(b, &sign)) /
	       (a * fraction);
}

/* Both tails of Student's t. */
double noise_p(struct noise noise, double change)
{
	double t_squared = change * change / fmax(noise.variance, DBL_MIN);

	return incomplete_beta(noise.freedom / (noise.freedom + t_squared), noise.freedom / 2, 0.5);
}

double noise_reach(struct noise noise, double level)
{
	double low = 0, high = 2; /* no change of share is larger */

	for (int i = 0; i < BISECTIONS; i++) {
		double middle = (low + high) / 2;

		*(noise_p(noise, middle) > level ? &low : &high) = middle;
	}
	return high;
}

static int compare_p(const void *left, const void *right)
{
	double a = **(double *const *)left, b = **(double *const *)right;

	return (a > b) - (a < b);
}

void noise_correct(double **p, size_t n)
{
	double highest = 0;

	if (n)
		qsort(p, n, sizeof(*p), compare_p);
	for (size_t i = 0; i < n; i++) {
		highest = fmax(highest, fmin(*p[i] * (double)(n - i), 1));
		*p[i] = highest;
	}
}
