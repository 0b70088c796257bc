/* chance: the arithmetic of sampling, to about nine digits, as the shim does without libm. */
#ifndef ACCOUNTD_CHANCE_H
#define ACCOUNTD_CHANCE_H

#include <stdint.h>

/* 1 - exp(-x), for x of 0 or more. */
static inline double chance_within(double x)
{
	unsigned halvings = 0;

	if (x > 32)
		return 1;
	for (; x > 1.0 / 32; halvings++)
		x /= 2;

	double chance = x * (1 - x * (1.0 / 2 - x * (1.0 / 6 - x * (1.0 / 24 - x * (1.0 / 120)))));

	/* The chance within twice the distance is that of a hit in either half. */
	while (halvings-- > 0)
		chance *= 2 - chance;
	return chance;
}

/* Turns 64 random bits into a draw from the exponential distribution of mean 1. */
static inline double chance_exponential(uint64_t bits)
{
	int zeros = __builtin_clzll(bits | 1);
	double fraction = (double)(int64_t)((bits | 1) << zeros >> 11) * 0x1p-53;
	double z = (1 - fraction) / (1 + fraction), sum = 0;

	/* -log(fraction) is 2 atanh(z), and z is at most a third. */
#pragma GCC unroll 9
	for (int odd = 17; odd > 0; odd -= 2)
		sum = sum * (z * z) + 1.0 / odd;
	return zeros * 0.6931471805599453 + 2 * z * sum;
}

#endif
