/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The fake server's NFS 4.1 and 4.2, for one client. It asserts that the client
 * keeps the rules of sessions, unless replies are being damaged.
 */
#include <stdio.h>
#include <stdlib.h>

#include "test/nfs_served.h"

#define PAGE 4096
#define MAX_OPENS 255

static struct state {
	/* It goes into the client ID, the session's ID and each stateid. */
	uint32_t era;
	bool has_session, has_reclaimed, may_reclaim;
	double grace_ends_at;
	uint64_t verifier;
	uint32_t slot_count;
	struct slot {
		uint32_t sequence;
		/* 0 if the reply was not cached. */
		size_t len;
		uint32_t reply[256];
	} slots[MAX_DEPTH];
	const struct node *opens[MAX_OPENS];
} state;

struct compound {
	struct call *call;
	struct coder *in, *out;
	uint32_t minor_version;
	struct node *current, *saved;
};

static void drop_client(void)
{
	state.era++;
	state.has_session = state.has_reclaimed = nfsd.has_client = false;
	memset(state.opens, 0, sizeof(state.opens));
	nfsd.open_files = 0;
}

void lose_state(bool has_restarted)
{
	state.may_reclaim = has_restarted && nfsd.has_client;
	state.grace_ends_at = has_restarted ? now() + nfsd.grace_seconds : 0;
	drop_client();
}

static bool is_in_grace(void)
{
	return now() < state.grace_ends_at;
}

static uint64_t get_mask(struct coder *in)
{
	uint64_t low;

	cr_assert_eq(get32(in), 2);
	low = get32(in);
	return low | (uint64_t)get32(in) << 32;
}

static void put_id(struct coder *out, uint32_t id)
{
	char text[16] = "who@example";

	if (id != NFS_UNKNOWN_ID)
		snprintf(text, sizeof(text), "%u", id);
	put_text(out, text);
}

static void put_value(struct coder *out, int which, const struct node *node)
{
	const struct nfs_attr attr = attr_of_node(node);
	const uint64_t numbers[64] = {
		[FATTR_TYPE] = attr.type,
		[FATTR_SIZE] = attr.size,
		[FATTR_LEASE_TIME] = LEASE_SECONDS,
		[FATTR_MAXREAD] = 2 * MAX_TRANSFER,
		[FATTR_MAXWRITE] = 2 * MAX_TRANSFER,
		[FATTR_MODE] = attr.rights.mode,
		[FATTR_NUMLINKS] = attr.links,
		[FATTR_SPACE_USED] = attr.used,
	};

	if (which == FATTR_FILEHANDLE) {
		put_bytes(out, handle_of(node).bytes, HANDLE_SIZE);
	} else if (which == FATTR_OWNER || which == FATTR_OWNER_GROUP) {
		put_id(out, which == FATTR_OWNER ? node->uid : node->gid);
	} else if (which == FATTR_TIME_ACCESS || which == FATTR_TIME_MODIFY) {
		put64(out, (uint64_t)attr.mtime.tv_sec);
		put32(out, (uint32_t)attr.mtime.tv_nsec);
	} else if (which == FATTR_FSID) {
		put64(out, attr.fsid);
		put64(out, 0);
	} else if (1ULL << which &
		   (FATTR(SIZE) | FATTR(FILEID) | FATTR(MAXREAD) |
		    FATTR(MAXWRITE) | FATTR(SPACE_USED))) {
		put64(out, numbers[which]);
	} else {
		put32(out, (uint32_t)numbers[which]);
	}
}

static void put_values(struct coder *out, uint64_t mask,
		       const struct node *node)
{
	uint32_t words[128];
	struct coder values;

	coder_open(&values, words, sizeof(words), XDR_ENCODE);
	for (int which = 0; which < 64; which++)
		if (mask >> which & 1)
			put_value(&values, which, node);
	put_mask(out, mask);
	put_bytes(out, words, coder_used(&values));
}

static uint32_t get_id(struct coder *in)
{
	char text[16];

	get_text(in, text, sizeof(text));
	return (uint32_t)strtoul(text, NULL, 10);
}

static unsigned int get_settings(struct coder *in, struct nfs_attr *attr)
{
	const uint64_t mask = get_mask(in);
	const size_t len = get32(in), start = coder_used(in);

	*attr = (struct nfs_attr){ .size = mask & FATTR(SIZE) ? get64(in) : 0 };
	attr->rights.mode = mask & FATTR(MODE) ? get32(in) : 0;
	attr->rights.uid = mask & FATTR(OWNER) ? get_id(in) : 0;
	attr->rights.gid = mask & FATTR(OWNER_GROUP) ? get_id(in) : 0;
	if (mask & FATTR(TIME_MODIFY_SET)) {
		skip_words(in, 5);
		attr->mtime.tv_sec = (time_t)get64(in);
		attr->mtime.tv_nsec = get32(in);
	}
	cr_assert_eq(coder_used(in) - start, len);
	return (mask & FATTR(SIZE) ? NFS_SET_SIZE : 0) |
	       (mask & FATTR(MODE) ? NFS_SET_MODE : 0) |
	       (mask & FATTR(OWNER) ? NFS_SET_UID : 0) |
	       (mask & FATTR(OWNER_GROUP) ? NFS_SET_GID : 0) |
	       (mask & FATTR(TIME_MODIFY_SET) ? NFS_SET_TIMES : 0);
}

/* Gives its number from 1, or 0 if it is anonymous, or else -1. */
static int get_stateid(struct compound *compound)
{
	uint32_t era, number;

	get32(compound->in);
	era = get32(compound->in);
	number = get32(compound->in);
	get32(compound->in);
	if (!era && !number)
		return 0;
	return era == state.era && number - 1 < MAX_OPENS &&
			       state.opens[number - 1] == compound->current ?
		       (int)number :
		       -1;
}

static int check_stateid(struct compound *compound)
{
	const int number = get_stateid(compound);

	if (number < 0)
		return NFS4_BAD_STATEID;
	return !number && is_in_grace() ? NFS_GRACE : 0;
}

static int serve_open(struct compound *compound)
{
	struct coder *in = compound->in, *out = compound->out;
	struct nfs_attr attr = { 0 };
	uint32_t claim, number = 0;
	char name[PATH_MAX];
	int status = 0;

	skip_words(in, 5);
	skip_bytes(in);
	if (get_bool(in) && get32(in))
		get_settings(in, &attr);
	claim = get32(in);
	if (claim == CLAIM_PREVIOUS && !get32(in) &&
	    (!state.may_reclaim || state.has_reclaimed))
		return NFS_NO_GRACE;
	if (claim != CLAIM_PREVIOUS && (!state.has_reclaimed || is_in_grace()))
		return NFS_GRACE;
	if (claim == CLAIM_NULL) {
		get_text(in, name, sizeof(name));
		status = make_node(compound->current, name, NFS_FILE,
				   attr.rights.mode, "", &compound->current);
	}
	if (status || compound->current->type != NFS_FILE)
		return status ? status : NFS_INVAL;
	nfsd.reclaims += claim == CLAIM_PREVIOUS;
	nfsd.open_files++;
	while (state.opens[number++])
		;
	state.opens[number - 1] = compound->current;
	put32(out, 1);
	put32(out, state.era);
	put32(out, number);
	/* The stateid's end, the change, the flags and the mask. */
	put_zeros(out, 8);
	/* No delegation, because of contention, and none to come. */
	put32(out, 3);
	put32(out, 1);
	put32(out, false);
	return 0;
}

static int serve_close(struct compound *compound)
{
	int number;

	get32(compound->in);
	number = get_stateid(compound);
	if (number <= 0)
		return NFS4_BAD_STATEID;
	state.opens[number - 1] = NULL;
	nfsd.open_files--;
	return 0;
}

static bool is_hole(const struct node *node, uint64_t at)
{
	static const char zeros[PAGE];

	return node->is_sparse &&
	       !memcmp(node->bytes + at, zeros, MIN(PAGE, node->size - at));
}

static int serve_seek(struct compound *compound, uint64_t offset)
{
	const struct node *node = compound->current;
	const bool to_hole = get32(compound->in);

	while (offset < node->size && is_hole(node, offset) != to_hole)
		offset += PAGE - offset % PAGE;
	if (offset >= node->size && !to_hole)
		return NFS_NXIO;
	put32(compound->out, offset >= node->size);
	put64(compound->out, MIN(offset, node->size));
	return 0;
}

static int serve_data(struct compound *compound, uint32_t op)
{
	struct coder *in = compound->in, *out = compound->out;
	struct node *node = compound->current;
	const int status = check_stateid(compound);
	const uint64_t offset = get64(in);
	uint64_t count;
	uint32_t stability;

	cr_assert(op < OP_DEALLOCATE || compound->minor_version == 2);
	if (status || node->type != NFS_FILE)
		return status ? status : NFS_INVAL;
	if (op == OP_SEEK)
		return serve_seek(compound, offset);
	if (op == OP_DEALLOCATE) {
		count = get64(in);
		if (offset < node->size) {
			count = MIN(count, node->size - offset);
			memset(node->bytes + offset, 0, count);
			make_dirty(node, offset, count);
		}
	} else if (op == OP_READ) {
		count = read_node(compound->call, node, offset, get32(in));
		put32(out, offset + count >= node->size);
		put32(out, (uint32_t)count);
	} else {
		stability = get32(in);
		put32(out, (uint32_t)write_node(compound->call, node, offset,
						get32(in), stability));
		put32(out, stability);
		put64(out, nfsd.verifier);
	}
	return 0;
}

static int serve_create(struct compound *compound)
{
	const enum nfs_type type = get32(compound->in);
	char text[PATH_MAX] = "", name[PATH_MAX];
	struct nfs_attr attr;

	if (type == NFS_SYMLINK)
		get_text(compound->in, text, sizeof(text));
	get_text(compound->in, name, sizeof(name));
	get_settings(compound->in, &attr);
	put_zeros(compound->out, 6);
	return make_node(compound->current, name, type, attr.rights.mode, text,
			 &compound->current);
}

static int serve_name(struct compound *compound, uint32_t op)
{
	char name[PATH_MAX], other[PATH_MAX];

	get_text(compound->in, name, sizeof(name));
	if (op == OP_LOOKUP)
		return look_up(compound->current, name, &compound->current);
	if (op == OP_REMOVE)
		return remove_name(compound->current, name);
	if (op == OP_LINK)
		return link_node(compound->current, name, compound->saved);
	cr_assert_eq(compound->saved, compound->current);
	get_text(compound->in, other, sizeof(other));
	return rename_name(compound->current, name, other);
}

static void serve_list(struct compound *compound)
{
	const struct node *folder = compound->current, *node;
	struct coder *out = compound->out;
	size_t at = get64(compound->in);
	const char *name;
	uint64_t mask;

	skip_words(compound->in, 4);
	mask = get_mask(compound->in);
	if (!nth_child(folder, at, &name) && nfsd.lists_in_circles)
		at = 0;
	put_zeros(out, 2);
	for (int i = 0;
	     i < ENTRIES_PER_REPLY && (node = nth_child(folder, at, &name));
	     i++) {
		put32(out, true);
		put64(out, ++at);
		put_text(out, name);
		put_values(out, nfsd.lists_barely ? FATTR(RDATTR_ERROR) : mask,
			   node);
	}
	put32(out, false);
	put32(out, !nth_child(folder, at, &name) && !nfsd.lists_in_circles);
}

static int serve_exchange_id(struct compound *compound)
{
	const uint64_t verifier = get64(compound->in);

	skip_bytes(compound->in);
	skip_words(compound->in, 3);
	if (verifier != state.verifier)
		drop_client();
	state.verifier = verifier;
	put64(compound->out, state.era);
	put32(compound->out, 1);
	return 0;
}

static int serve_create_session(struct compound *compound)
{
	struct coder *out = compound->out;

	if (get64(compound->in) != state.era)
		return NFS4_STALE_CLIENTID;
	state.has_session = nfsd.has_client = true;
	state.slot_count = nfsd.slots;
	for (size_t i = 0; i < MAX_DEPTH; i++)
		state.slots[i].sequence = 0;
	for (int i = 0; i < 4; i++)
		put32(out, state.era);
	put_zeros(out, 3);
	for (int i = 0; i < 4; i++)
		put32(out, 4 * MIB);
	put32(out, state.slot_count);
	return 0;
}

static int serve_file_op(struct compound *compound, uint32_t op)
{
	struct coder *in = compound->in, *out = compound->out;
	struct node *node = compound->current;
	struct nfs_attr attr;
	uint32_t asked;

	switch (op) {
	case OP_GETATTR:
		put_values(out, get_mask(in), node);
		return 0;
	case OP_SETATTR:
		get_stateid(compound);
		set_attr(node, &attr, get_settings(in, &attr));
		return 0;
	case OP_ACCESS:
		asked = get32(in);
		put32(out, asked);
		put32(out, node->mode & S_IWUSR ?
				   asked :
				   NFS_MAY_READ | NFS_MAY_SEARCH);
		return 0;
	case OP_READLINK:
		put_bytes(out, node->bytes, MIN(node->size, PATH_MAX));
		return node->type == NFS_SYMLINK ? 0 : NFS_INVAL;
	case OP_READDIR:
		serve_list(compound);
		return 0;
	case OP_COMMIT:
		make_durable(node);
		put64(out, nfsd.verifier);
		return 0;
	case OP_OPEN:
		return serve_open(compound);
	case OP_CLOSE:
		return serve_close(compound);
	case OP_CREATE:
		return serve_create(compound);
	case OP_LOOKUP:
	case OP_REMOVE:
	case OP_LINK:
	case OP_RENAME:
		return serve_name(compound, op);
	default:
		return serve_data(compound, op);
	}
}

static int serve_op(struct compound *compound, uint32_t op)
{
	switch (op) {
	case OP_EXCHANGE_ID:
		return serve_exchange_id(compound);
	case OP_CREATE_SESSION:
		return serve_create_session(compound);
	case OP_DESTROY_SESSION:
		state.has_session = false;
		return 0;
	case OP_DESTROY_CLIENTID:
		nfsd.has_client = state.has_session || nfsd.open_files;
		return 0;
	case OP_RECLAIM_COMPLETE:
		state.has_reclaimed = true;
		return 0;
	case OP_PUTROOTFH:
		compound->current = nfsd_find("/");
		return 0;
	case OP_PUTFH:
		compound->current = get_node(compound->in);
		return compound->current ? 0 : NFS_BADHANDLE;
	case OP_SAVEFH:
		compound->saved = compound->current;
		return 0;
	default:
		return compound->current ? serve_file_op(compound, op) :
					   NFS_BADHANDLE;
	}
}

/* Looks ahead, with its own copy of the coder. */
static unsigned int script_operation(struct coder in, uint32_t count)
{
	static const unsigned int like[] = {
		[OP_ACCESS] = NFS_ACCESS,     [OP_COMMIT] = NFS_COMMIT,
		[OP_LINK] = NFS_LINK,	      [OP_LOOKUP] = NFS_LOOKUP,
		[OP_READ] = NFS_READ,	      [OP_READDIR] = NFS_READDIRPLUS,
		[OP_READLINK] = NFS_READLINK, [OP_REMOVE] = NFS_REMOVE,
		[OP_RENAME] = NFS_RENAME,     [OP_SETATTR] = NFS_SETATTR,
		[OP_WRITE] = NFS_WRITE,	      [OP_SEEK] = 0,
	};
	uint32_t op = get32(&in);
	uint64_t mask;

	while (--count && (op == OP_SEQUENCE || op == OP_PUTFH ||
			   op == OP_PUTROOTFH || op == OP_SAVEFH)) {
		if (op == OP_PUTFH)
			skip_bytes(&in);
		skip_words(&in, op == OP_SEQUENCE ? 8 : 0);
		op = get32(&in);
	}
	if (op == OP_CREATE)
		return get32(&in) == NFS_SYMLINK ? NFS_SYMLINK_CALL : NFS_MKDIR;
	if (op == OP_OPEN && count)
		return NFS_CREATE;
	if (op != OP_GETATTR)
		return like[op] ? like[op] : NFS4 + op;
	mask = get_mask(&in);
	if (mask & FATTR(LEASE_TIME))
		return NFS4 + OP_GETATTR;
	return mask & FATTR(MAXREAD) ? NFS_FSINFO : NFS_GETATTR;
}

/* Sets *@slot unless it fails, and *@is_retry if it has been carried out. */
static int serve_sequence(struct compound *compound, struct slot **slot,
			  bool *is_retry, bool *is_cached)
{
	struct coder *in = compound->in, *out = compound->out;
	uint32_t id[4], sequence, number, highest;

	get_fixed(in, id, sizeof(id));
	sequence = get32(in);
	number = get32(in);
	highest = get32(in);
	*is_cached = get_bool(in);
	if (!state.has_session || ntohl(id[0]) != state.era)
		return NFS4_BADSESSION;
	cr_assert_leq(number, highest);
	cr_assert(highest < state.slot_count || wire.tamper);
	*is_retry = sequence == state.slots[number].sequence;
	if (!*is_retry && sequence != state.slots[number].sequence + 1) {
		cr_assert(wire.tamper, "slot %u is out of order", number);
		return NFS4_SEQ_MISORDERED;
	}
	*slot = &state.slots[number];
	(*slot)->sequence = sequence;
	nfsd.renewed_at = now();
	put_fixed(out, id, sizeof(id));
	put32(out, sequence);
	put32(out, number);
	put32(out, state.slot_count - 1);
	put32(out, (nfsd.wanted_slots ? nfsd.wanted_slots : MAX_DEPTH) - 1);
	put32(out, 0);
	return 0;
}

static uint32_t *next_word(struct call *call)
{
	uint32_t *word = call->results + coder_used(&call->out) / 4;

	put32(&call->out, 0);
	return word;
}

/* A script's @refusal is that of the first operation that names no file. */
static void serve_ops(struct compound *compound, uint32_t count, int refusal)
{
	struct call *call = compound->call;
	const size_t start = coder_used(&call->out);
	uint32_t *head = next_word(call), done = 0;
	bool is_retry = false, is_cached = false;
	struct slot *slot = NULL;
	int status = 0;

	put_zeros(&call->out, 2);
	if (!(nfsd.versions &
	      (compound->minor_version == 2 ? NFS_V4_2 : NFS_V4_1)))
		status = NFS4_MINOR_VERS_MISMATCH;
	for (; !status && done < count; done++) {
		const uint32_t op = get32(compound->in);
		uint32_t *result;

		put32(&call->out, op);
		result = next_word(call);
		if (op == OP_SEQUENCE)
			status = serve_sequence(compound, &slot, &is_retry,
						&is_cached);
		else if (is_retry)
			status = NFS4_RETRY_UNCACHED_REP;
		else if (refusal && op != OP_PUTFH && op != OP_PUTROOTFH)
			status = refusal;
		else
			status = serve_op(compound, op);
		*result = htonl((uint32_t)status);
	}
	head[0] = htonl((uint32_t)status);
	head[2] = htonl(done);
	if (is_retry && slot && slot->len) {
		nfsd.replays++;
		xdr_setpos(&call->out.xdr, (u_int)start);
		put_fixed(&call->out, slot->reply, slot->len);
	} else if (slot && !is_retry) {
		slot->len = is_cached ? coder_used(&call->out) - start : 0;
		cr_assert_leq(slot->len, sizeof(slot->reply));
		memcpy(slot->reply, head, slot->len);
	}
}

int serve_version4(struct call *call)
{
	struct compound compound = { .call = call,
				     .in = &call->in,
				     .out = &call->out };
	uint32_t count;
	int effect;

	skip_bytes(&call->in);
	compound.minor_version = get32(&call->in);
	count = get32(&call->in);
	effect = begin_operation(script_operation(call->in, count));
	if (effect > 0 || is_carried_out(effect))
		serve_ops(&compound, count, MAX(effect, 0));
	return effect;
}
