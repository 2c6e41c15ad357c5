import type { JSX } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';

const KEY = 'poolscale-theme';
const THEMES = ['Auto', 'Light', 'Dark'];

const announce = (): void => void dispatchEvent(new Event('themechange'));
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', announce);

export function ThemeChoice(): JSX.Element {
  const [theme, setTheme] = useState(localStorage.getItem(KEY) ?? 'Auto');
  useLayoutEffect(() => {
    localStorage.setItem(KEY, theme);
    document.documentElement.style.colorScheme = theme === 'Auto' ? '' : theme.toLowerCase();
    announce();
  }, [theme]);
  return (
    <select aria-label="Theme" value={theme} onChange={({ currentTarget }) => setTheme(currentTarget.value)}>
      {THEMES.map((each) => (
        <option key={each} value={each}>
          {each} theme
        </option>
      ))}
    </select>
  );
}
