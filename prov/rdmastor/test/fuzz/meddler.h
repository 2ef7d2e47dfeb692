/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stands between the transport and the protocol, where it damages, drops and
 * forges records. A program that uses it links with --wrap=rs_proto_upcalls.
 *
 * It fails if a connection takes in anything after a bad frame, or if one ends
 * that was there before meddler_start(). Those are never meddled with.
 */
#ifndef RS_FUZZ_MEDDLER_H
#define RS_FUZZ_MEDDLER_H

#include "fuzz/steps.h"

extern struct meddler_counts {
	bool has_meddled;
	size_t closings;
} meddler;

void meddler_reset(void);
void meddler_start(void);
void meddler_stop(void);

/*
 * Keeps @step for the next frame, or for the next record of the type that it
 * names. Any @kind will do.
 */
void meddler_plan(const struct step *step, unsigned int kind);

#endif
