# Keeps a table of a fixed size, whose entries are replaced at random.
my %table;
while (1) {
    $table{int rand 3000} = [split /,/, "word," x rand 30] for 1 .. 500;
    select undef, undef, undef, 0.03;
}
