/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A meddler damages what passes between the two endpoints of traffic.c, and
 * spares the bystander's connection. wire.c and ring.c are one each.
 */
#ifndef RS_FUZZ_MEDDLER_H
#define RS_FUZZ_MEDDLER_H

#include "bed/bed.h"
#include "fuzz/steps.h"

/* Runs one input. It calls the rest. */
void traffic_run(const uint8_t *data, size_t size);

extern struct meddler_counts {
	bool has_meddled;
	size_t closings;
} meddler;

/* Before any node is opened. */
void meddler_prepare(void);
/* The bystander is connected, and @second not yet. */
void meddler_start(struct bed_node *second);
void meddler_stop(void);

/* Acts on @step, now or when its frame comes. Any @kind will do. */
void meddler_plan(const struct step *step, unsigned int kind);

#endif
