//! Fixed-width digits, by table. Each alphabet is in ASCII order, which is why the texts sort.

/// Digits are read in groups of this many, which the CPU can work on side by side.
const GROUP: usize = 4;
/// In `Alphabet::values`. It is above every valid group, so one test covers a whole text.
const INVALID: u64 = 1 << 24;

pub(crate) struct Alphabet {
    pub name: &'static str,
    /// Digits in an ID.
    pub width: usize,
    pub digits: &'static [u8],
    values: [u64; 256],
}

pub(super) static HEX: Alphabet = Alphabet::new("hex", 16, b"0123456789abcdef").in_either_case();
pub(super) static BASE32: Alphabet =
    Alphabet::new("base32", 13, b"0123456789ABCDEFGHJKMNPQRSTVWXYZ")
        .reading(b'O', 0)
        .reading(b'I', 1)
        .reading(b'L', 1)
        .in_either_case();
pub(crate) static BASE62: Alphabet =
    Alphabet::new("base62", 11, b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");

// Two digits a look-up halves the divisions.
static HEX_PAIRS: [[u8; 2]; 16 * 16] = HEX.pairs();
static BASE32_PAIRS: [[u8; 2]; 32 * 32] = BASE32.pairs();
static BASE62_PAIRS: [[u8; 2]; 62 * 62] = BASE62.pairs();

impl Alphabet {
    const fn new(name: &'static str, width: usize, digits: &'static [u8]) -> Self {
        assert!(digits.is_ascii());
        let mut alphabet = Self { name, width, digits, values: [INVALID; 256] };
        let mut value = 0;
        while value < digits.len() {
            alphabet = alphabet.reading(digits[value], value as u64);
            value += 1;
        }
        alphabet
    }

    const fn reading(mut self, digit: u8, value: u64) -> Self {
        self.values[digit as usize] = value;
        self
    }

    const fn in_either_case(mut self) -> Self {
        let mut upper = b'A';
        while upper <= b'Z' {
            let lower = upper.to_ascii_lowercase();
            let value = match self.values[upper as usize] {
                INVALID => self.values[lower as usize],
                value => value,
            };
            self = self.reading(upper, value).reading(lower, value);
            upper += 1;
        }
        self
    }

    const fn pairs<const N: usize>(&self) -> [[u8; 2]; N] {
        let (mut pairs, mut pair) = ([[0; 2]; N], 0);
        while pair < N {
            pairs[pair] =
                [self.digits[pair / self.digits.len()], self.digits[pair % self.digits.len()]];
            pair += 1;
        }
        pairs
    }

    pub(crate) fn value(&self, digit: char) -> Option<u8> {
        u8::try_from(*self.values.get(digit as usize)?).ok()
    }

    #[inline(always)]
    fn read<const RADIX: u64, const WIDTH: usize>(&self, text: &[u8]) -> Option<u64> {
        let text: &[u8; WIDTH] = text.try_into().ok()?;
        let group = |digits: &[u8]| {
            digits.iter().fold(0, |number, &digit| number * RADIX + self.values[usize::from(digit)])
        };
        // Only the first group, which may be short, can make the number overflow.
        let (head, tail) = text.split_at((WIDTH - 1) % GROUP + 1);
        let high = group(head);
        let (mut low, mut seen) = (0_u64, high);
        for value in tail.as_chunks::<GROUP>().0.iter().map(|digits| group(digits)) {
            low = low.wrapping_mul(RADIX.pow(GROUP as u32)).wrapping_add(value);
            seen |= value;
        }
        high.checked_mul(RADIX.pow(tail.len() as u32))?.checked_add(low).filter(|_| seen < INVALID)
    }
}

/// Fills `digits` from the right, two at a time.
#[inline(always)]
fn write<const PAIRS: usize>(digits: &mut [u8], mut number: u64, pairs: &[[u8; 2]; PAIRS]) {
    let (odd, even) = digits.as_rchunks_mut::<2>();
    for pair in even.iter_mut().rev() {
        *pair = pairs[(number % PAIRS as u64) as usize];
        number /= PAIRS as u64;
    }
    if let [first] = odd {
        *first = pairs[(number % PAIRS as u64) as usize][1];
    }
}

#[inline(always)]
pub(super) fn to_hex(number: u64) -> [u8; 16] {
    let mut digits = [0; 16];
    write(&mut digits, number, &HEX_PAIRS);
    digits
}

#[inline(always)]
pub(super) fn to_base32(number: u64) -> [u8; 13] {
    let mut digits = [0; 13];
    write(&mut digits, number, &BASE32_PAIRS);
    digits
}

#[inline(always)]
pub(crate) fn to_base62(number: u64) -> [u8; 11] {
    const UNIT: u64 = 62_u64.pow(6);
    let mut digits = [0; 11];
    let (high, low) = digits.split_at_mut(5);
    write(high, number / UNIT, &BASE62_PAIRS);
    write(low, number % UNIT, &BASE62_PAIRS);
    digits
}

#[inline(always)]
pub(super) fn from_hex(text: &[u8]) -> Option<u64> {
    HEX.read::<16, 16>(text)
}

#[inline(always)]
pub(super) fn from_base32(text: &[u8]) -> Option<u64> {
    BASE32.read::<32, 13>(text)
}

#[inline(always)]
pub(crate) fn from_base62(text: &[u8]) -> Option<u64> {
    BASE62.read::<62, 11>(text)
}
