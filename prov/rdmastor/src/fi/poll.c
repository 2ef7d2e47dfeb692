/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Poll sets: make progress on several CQs and counters, and list the ready. */
#include "fi/objects.h"

struct member {
	struct rs_list link;
	struct rs_fi_waitable *waitable;
	struct rs_fi_seen seen;
};

/* Its lock is taken before any other. */
struct rs_fi_poll_set {
	struct fid_poll fid;
	struct rs_fi_domain *domain;
	struct rs_mutex lock;
	struct rs_list members;
};

static bool poll_member(struct member *member)
{
	struct rs_fi_waitable *waitable = member->waitable;

	rs_guard(&waitable->wait->lock);
	rs_wait_unwatch(waitable->wait);
	rs_wait_progress(waitable->wait);
	return waitable->is_ready(waitable, &member->seen);
}

static int set_poll(struct fid_poll *fid, void **contexts, int count)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);
	struct member *member;
	int found = 0;

	if (count < 0 || (count && !contexts))
		return -FI_EINVAL;
	rs_guard_mutex(&set->lock);
	rs_list_for_each(member, &set->members, struct member, link) {
		/* Start here next time, so that no member is starved. */
		if (found == count) {
			rs_list_move(&member->link, &set->members);
			break;
		}
		if (poll_member(member))
			contexts[found++] = member->waitable->fid->context;
	}
	return found;
}

static struct member *find(struct rs_fi_poll_set *set, const struct fid *fid)
{
	struct member *member;

	rs_list_for_each(member, &set->members, struct member, link)
		if (member->waitable->fid == fid)
			return member;
	return NULL;
}

static int set_add(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);
	struct rs_fi_waitable *waitable = rs_fi_waitable_of(other);
	struct member *member;

	if (flags)
		return -FI_EBADFLAGS;
	rs_guard_mutex(&set->lock);
	if (!waitable || find(set, other))
		return -FI_EINVAL;
	member = calloc(1, sizeof(*member));
	if (!member)
		return -FI_ENOMEM;
	member->waitable = waitable;
	rs_list_init(&member->seen.threads);
	waitable->users++;
	rs_list_append(&set->members, &member->link);
	return 0;
}

static int set_del(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);
	struct member *member;

	rs_guard_mutex(&set->lock);
	member = find(set, other);
	if (!member)
		return -FI_EINVAL;
	member->waitable->users--;
	rs_app_threads_clear(&member->seen.threads);
	rs_list_unlink(&member->link);
	free(member);
	return 0;
}

static int set_close(struct fid *fid)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);

	if (!rs_list_empty(&set->members))
		return -FI_EBUSY;
	set->domain->users--;
	free(set);
	return 0;
}

static struct fi_ops set_fid_ops = RS_CLOSE_ONLY(set_close);
static struct fi_ops_poll set_ops = { sizeof(struct fi_ops_poll), set_poll,
				      set_add, set_del };

int rs_fi_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr,
			struct fid_poll **fid)
{
	struct rs_fi_poll_set *set;

	if (attr && attr->flags)
		return -FI_EBADFLAGS;
	set = malloc(sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	*set = (struct rs_fi_poll_set){
		.fid = { { FI_CLASS_POLL, NULL, &set_fid_ops }, &set_ops },
		.domain = rs_fi_domain_use(domain),
	};
	rs_list_init(&set->members);
	*fid = &set->fid;
	return 0;
}
