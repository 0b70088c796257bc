# Builds a hash of arrays, deletes half of it, and walks the rest.
use strict;
use warnings;

my %table;
$table{"key-$_"} = [ $_, 'v' x ( $_ % 100 ) ] for 1 .. 110_000;
delete $table{ 'key-' . 2 * $_ } for 1 .. 55_000;
my $total = 0;
$total += length $_->[1] for values %table;
print "$total\n";
