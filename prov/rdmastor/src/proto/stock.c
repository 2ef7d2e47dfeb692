/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/stock.h"

static bool is_multi(const struct rs_op *stock)
{
	return stock->entry.flags & FI_MULTI_RECV;
}

static void free_stock(struct rs_op *stock)
{
	rs_op_put(stock->outlet->recvs.cq, stock);
}

static struct rs_op *copy_for(const struct rs_op *stock,
			      struct rs_outlet *outlet)
{
	struct rs_op *op = rs_op_get(outlet->recvs.cq);

	if (!op)
		return NULL;
	*op = *stock;
	op->outlet = outlet;
	op->is_stock = false;
	op->quiet &= outlet->is_selective;
	return op;
}

struct rs_op *rs_stock_draw(struct rs_op *stock, struct rs_outlet *outlet,
			    size_t len, bool *is_spent)
{
	struct rs_op *op = copy_for(stock, outlet);
	struct iovec *room = stock->iov.piece;

	*is_spent = op;
	if (!op || !is_multi(stock))
		return op;

	len = rs_min(len, room->iov_len);
	op->whole = stock;
	op->entry.flags &= ~FI_MULTI_RECV;
	op->entry.buf = room->iov_base;
	rs_iov_set(&op->iov, &(struct iovec){ room->iov_base, len }, 1);

	stock->holds++;
	stock->entry.buf = room->iov_base;
	rs_iov_set(&stock->iov,
		   &(struct iovec){ (char *)room->iov_base + len,
				    room->iov_len - len },
		   1);
	*is_spent = stock->iov.len < rs_max(stock->outlet->min_multi_recv, 1);
	return op;
}

int rs_stock_drop(struct rs_op *stock, struct rs_outlet *outlet, int err)
{
	struct rs_op *report = stock;

	if (--stock->holds) {
		stock->err = -err;
		return 0;
	}
	if (!err && !is_multi(stock)) {
		free_stock(stock);
		return 0;
	}
	if (outlet != stock->outlet) {
		report = copy_for(stock, outlet);
		free_stock(stock);
		if (!report)
			return -ENOMEM;
	}
	if (!err) {
		report->entry.flags = FI_MULTI_RECV;
		report->counts_as = RS_COUNTS_NOWHERE;
	}
	report->entry.buf = NULL;
	report->quiet = false;
	rs_op_finish(report, &outlet->recvs, err);
	return 0;
}

void rs_stock_end_part(struct rs_op *part, int err)
{
	struct rs_outlet *outlet = part->outlet;
	struct rs_op *stock = part->whole;

	/* A buffer that was withdrawn ends with its own error. */
	if (stock->err) {
		rs_op_finish(part, &outlet->recvs, err);
		rs_stock_drop(stock, outlet, -stock->err);
		return;
	}
	if (!--stock->holds) {
		free_stock(stock);
		part->entry.flags |= FI_MULTI_RECV;
		part->quiet = false;
	}
	rs_op_finish(part, &outlet->recvs, err);
}
