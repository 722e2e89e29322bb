/* The work-group's number in a grid from grid_folded. */
long group_index(void)
{
    long line = (long)get_group_id(2) * get_num_groups(1) + get_group_id(1);

    return line * get_num_groups(0) + get_group_id(0);
}
