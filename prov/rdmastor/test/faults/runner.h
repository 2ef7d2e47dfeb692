/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Criterion's runner cannot start under ThreadSanitizer, which forbids the
 * addresses where it maps its memory. This one keeps Criterion's assertions.
 */
#ifndef RS_FAULTS_RUNNER_H
#define RS_FAULTS_RUNNER_H

void runner_add(const char *name, void (*body)(void));

/* Defines a body for bed_run(), which gets a process of its own. */
#define RACE_TEST(name)                                           \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		runner_add(#name, name);                          \
	}                                                         \
	static void name(void)

#endif
