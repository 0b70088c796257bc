# Interpreter threads, a fork and a pipe, and a status that is not 0.
use strict;
use warnings;
use threads;

sub total {
    my %table = map { ( "key-$_" => 'v' x ( $_ % 50 ) ) } 1 .. shift;
    return length join '', sort values %table;
}

print $_->join, "\n" for map { threads->create( \&total, 5000 * $_ ) } 1 .. 3;
my $pid = open( my $child, '-|' ) // die "fork: $!";
if ( !$pid ) { print total(2000), "\n"; exit 0 }
print <$child>, `echo from a shell`;
exit 7;
