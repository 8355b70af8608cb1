// Streams an AD8232 to pulsegate: one ADC count a line, or "!" while a lead is off.
// The AD8232 is not isolated. Wear the electrodes only while everything runs on a battery.

#if defined(CONFIG_IDF_TARGET_ESP32)  // The first ESP32.
const int ECG_PIN = 34;  // On ADC1, which also works while Wi-Fi is on.
const int LO_PLUS_PIN = 32;
const int LO_MINUS_PIN = 33;
const int LO_MODE = INPUT_PULLUP;  // A loose wire then reads as a lead that is off.
#elif defined(ESP32)  // S2, S3, C3 and C6. On these, 32 to 34 are missing or serve the memory.
const int ECG_PIN = 1;
const int LO_PLUS_PIN = 6;
const int LO_MINUS_PIN = 7;
const int LO_MODE = INPUT_PULLUP;
#else
const int ECG_PIN = A0;
const int LO_PLUS_PIN = 10;
const int LO_MINUS_PIN = 11;
const int LO_MODE = INPUT;  // A pull-up would put 5 V on the AD8232's 3.3 V pins.
#endif

const uint32_t PERIOD_US = 4000;  // 250 samples a second.

uint32_t dueUs;

void setup() {
  Serial.begin(115200);
  pinMode(LO_PLUS_PIN, LO_MODE);
  pinMode(LO_MINUS_PIN, LO_MODE);
  dueUs = micros();
}

void loop() {
  // A signed difference stays right when micros() wraps, every 72 minutes.
  const int32_t lateUs = (int32_t)(micros() - dueUs);
  if (lateUs < 0) return;

  if (lateUs > 1000000) {
    dueUs = micros();  // Nobody was reading. pulsegate sees the silence as a gap.
    return;
  }
  dueUs += PERIOD_US;
  if (lateUs >= (int32_t)PERIOD_US) {
    Serial.println("nan");  // A missed sample keeps its place, so later ones keep their times.
  } else if (digitalRead(LO_PLUS_PIN) == HIGH || digitalRead(LO_MINUS_PIN) == HIGH) {
    Serial.println("!");
  } else {
    Serial.println(analogRead(ECG_PIN));
  }
}
