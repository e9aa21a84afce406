package text

import "unicode/utf8"

// Whole returns the length of data without a character that is cut off at its end.
func Whole(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

// Tail returns at most the last size bytes of data, without a character that is
// cut off at their start.
func Tail(data []byte, size int) []byte {
	data = data[max(len(data)-size, 0):]
	for i := 1; i < utf8.UTFMax && len(data) > 0 && !utf8.RuneStart(data[0]); i++ {
		data = data[1:]
	}
	return data
}
